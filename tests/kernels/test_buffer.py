from asr.kernels.cpu.buffer import ReusedBuffer


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    buffer = ReusedBuffer()
    view = buffer.empty(1000, 1000).fill_(1)[:3].T
    address = view.data_ptr()
    assert buffer.empty(1000, 1000).fill_(2).data_ptr() != address and view.eq(1).all()
    del view
    assert buffer.empty(900, 1000).data_ptr() == address
    assert buffer.empty(2000, 1000).fill_(3).shape == (2000, 1000)
